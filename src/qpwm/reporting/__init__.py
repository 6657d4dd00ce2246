"""Tables and figures. Each is one function of `Results`, and one line here."""

# Names, not functions, so that reading the Snakefile does not import pandas or matplotlib.
TERMINAL_REPORTS = {
    "table_main": "qpwm.reporting.main:main_table",
    "figure_curves": "qpwm.reporting.curves:curves_figure",
    "figure_geometry": "qpwm.reporting.geometry:geometry_figure",
    "figure_losses": "qpwm.reporting.curves:losses_figure",
}
SENSITIVITY_REPORTS = {
    "table_sensitivity": "qpwm.reporting.sensitivity:sensitivity_table",
    "figure_sensitivity": "qpwm.reporting.sensitivity:sensitivity_figure",
}
