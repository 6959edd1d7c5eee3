"""`python -m synthformer`, for where the script is not on the path."""

import sys

from synthformer.cli import main

sys.exit(main())
