import sys

from lastgood.cli.main import main

sys.exit(main())
