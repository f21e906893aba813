"""Reading and writing AnnData: labels, embeddings, neighbour graphs, selection, provenance and stored results."""
