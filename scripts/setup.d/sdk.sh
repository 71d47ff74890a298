need_packages cmake pkg-config
