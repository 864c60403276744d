import sys

from service.cli import main
from workers.startup import begin_loading

begin_loading()
sys.exit(main())
