import os

import sc_hyperdga

project, version = "sc-hyperdga", sc_hyperdga.__version__
copyright = "The sc-hyperdga developers"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
extensions.append("sphinx.ext.intersphinx")
exclude_patterns = ["_build", "conf.py", "_static", "jupyter_execute"]
default_role = "literal"
templates_path = ["_templates"]
html_theme, html_title = "furo", project

if not os.environ.get("HYPERDGA_DOCS_OFFLINE"):
    intersphinx_mapping = {name: (f"https://{name}.readthedocs.io/en/stable", None) for name in ("anndata", "scanpy")}

autodoc_typehints = "none"
napoleon_custom_sections = ["Returns"]  # prose about the keys that are written, not a list of values

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_timeout = 900
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_output_stderr = "remove"
