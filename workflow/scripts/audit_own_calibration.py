from qpwm.audits.calibration import measure_custom as main
from qpwm.cli import script

if __name__ == "__main__":
    script(main)
