import sys

from traingate.commands import main

sys.exit(main())
