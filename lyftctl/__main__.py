import sys

from lyftctl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
