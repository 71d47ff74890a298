command -v node >/dev/null || need_packages nodejs
need_python pip
tools/pfquery --install >/dev/null
