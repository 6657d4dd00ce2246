from qpwm.cli import script
from qpwm.study.reports.target_fit import measure as main

if __name__ == "__main__":
    script(main)
