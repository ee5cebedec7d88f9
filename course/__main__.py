import sys

from course.cli import main

sys.exit(main(sys.argv[1:]))
