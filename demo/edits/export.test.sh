add_order west 1250
expect "orders export as CSV" "customer,total west,12.50" "$(orders_csv | paste -s -d ' ' -)"
clear_orders
