"""Prints the Debian packages that this machine lacks."""

from tests.provision.declared import read_needs

if __name__ == "__main__":
    print(*{program.debian for program in read_needs().programs if program.debian and not program.on_this_machine()})
