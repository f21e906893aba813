// Decodes the JSON that _data.py writes.

async function decompressBase64(base64) {
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = characters.charCodeAt(k);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function unpackNumbers(base64) {
  const bytePlanes = new Uint8Array(await (await decompressBase64(base64)).arrayBuffer());
  const bytesPerValue = Float64Array.BYTES_PER_ELEMENT;
  const valueCount = bytePlanes.length / bytesPerValue;
  const bytes = new Uint8Array(bytePlanes.length);
  for (let plane = 0; plane < bytesPerValue; plane++) {
    for (let k = 0; k < valueCount; k++) bytes[k * bytesPerValue + plane] = bytePlanes[plane * valueCount + k];
  }
  return new Float64Array(bytes.buffer);
}

async function readData(json) {
  const data = JSON.parse(json);
  data.x = await unpackNumbers(data.x);
  data.y = await unpackNumbers(data.y);
  data.names = await (await decompressBase64(data.names)).json();
  for (const column of data.columns) {
    column.values = await unpackNumbers(column.values);
    if (column.muted) column.muted = await unpackNumbers(column.muted);
  }
  return data;
}
