from qpwm.cli import script
from qpwm.study.reports.test_selection import measure as main

if __name__ == "__main__":
    script(main)
