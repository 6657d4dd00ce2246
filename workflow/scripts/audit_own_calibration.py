from qpwm.cli import script
from qpwm.study.reports.calibration import measure_custom as main

if __name__ == "__main__":
    script(main)
