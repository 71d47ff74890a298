"""`python -m kernscope` is the `kernscope` command."""

import os
import sys

from . import _library
from ._command import program

os.execve(program(), ["kernscope", *sys.argv[1:]], _library.unarmed_environment())
