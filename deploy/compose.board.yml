# A board file for the IRS container. The folder holds board.toml and its tables:
#   PSILINK_BOARD_FOLDER=./my-board docker compose -f docker-compose.yml -f deploy/compose.board.yml up
services:
  irs:
    volumes:
      - { type: bind, source: "${PSILINK_BOARD_FOLDER:-./board}", target: /board, read_only: true }
    environment:
      PSILINK_BOARD: /board/board.toml
