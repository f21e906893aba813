"""The web page of :func:`sc_hyperdga.pl.explore`: its Python, JavaScript, HTML and CSS."""
