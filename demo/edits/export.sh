orders_csv() {
    echo "customer,total"
    while read -r customer cents; do
        echo "$customer,$(money "$cents")"
    done < "$DATABASE"
}
