# An OpenSourceRIS board for the IRS container:
#   PSILINK_SERIAL_PORT=/dev/ttyUSB0 docker compose -f docker-compose.yml -f deploy/compose.serial.yml up
services:
  irs:
    devices: ["${PSILINK_SERIAL_PORT:-/dev/ttyUSB0}:/dev/ris"]
    # The group that owns the port on the host: 20 is dialout on Debian and Ubuntu.
    group_add: ["${PSILINK_SERIAL_GID:-20}"]
    environment:
      PSILINK_SURFACE: opensourceris:/dev/ris
