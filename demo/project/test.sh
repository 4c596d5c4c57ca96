#!/bin/sh
# Runs every test in tests/ against the shared database.
. ./.env
. ./vendor/expect/expect.sh
. ./vendor/money/money.sh
for file in src/*.sh; do . "./$file"; done

clear_orders
for file in tests/*.sh; do . "./$file"; done
summarise
