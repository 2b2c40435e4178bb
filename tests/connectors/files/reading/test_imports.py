import subprocess
import sys


def test_an_input_with_no_pattern_does_not_pay_for_importing_regex():
    code = "import sys, lyftctl.connectors.files.reading.input; print('regex' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
