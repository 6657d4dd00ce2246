from qpwm.audits.test_selection import measure as main
from qpwm.cli import script

if __name__ == "__main__":
    script(main)
