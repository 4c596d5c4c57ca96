# Slow, as database tests are.
placed=0
for customer in north south east; do
    add_order "$customer" 500
    placed=$((placed + 1))
    sleep 1
    expect "the database holds $placed of our orders" "$placed" "$(count_orders)"
done
