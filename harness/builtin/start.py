"""Run as `python -I -S start.py LIBRARIES ...`, so that neither the workdir nor a variable can supply a module.

That also hides a harness that was installed with `--user` or found by PYTHONPATH. So this puts back the folder that
it is in, and LIBRARIES, the one that its dependencies are in: after the standard library, and before any other copy.
"""

import site
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path += [str(Path(__file__).parents[2]), sys.argv.pop(1)]
    site.main()

    from harness.builtin.headless import main

    sys.exit(main())
