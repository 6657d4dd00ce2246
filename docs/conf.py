"""Builds this folder as a site: sphinx-build -W docs site"""

project = "qpwm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "qpwm", False

myst_heading_anchors = 3  # so that links to headings are checked, and read as they do on GitHub
default_role, highlight_language = "code", "none"
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_use_ivar = True
