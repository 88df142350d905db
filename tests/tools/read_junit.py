"""Prints, as JSON, what a JUnit reader makes of a file: read_junit.py FILE."""

import json
import sys

from junitparser import JUnitXml

if __name__ == "__main__":
    cases = [
        {
            "name": case.name,
            "results": [type(result).__name__ for result in case.result],
            "text": "".join(result.text or "" for result in case.result) + (case.system_out or ""),
        }
        for suite in JUnitXml.fromfile(sys.argv[1])
        for case in suite
    ]
    print(json.dumps(cases))
