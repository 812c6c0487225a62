"""`python -m nonmax`."""

from nonmax.cli import main

main()
