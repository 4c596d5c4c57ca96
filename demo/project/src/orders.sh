# Orders are lines of "customer cents" in the database file.

clear_orders() {
    : > "$DATABASE"
}

add_order() {
    echo "$1 $2" >> "$DATABASE"
}

count_orders() {
    grep -c . "$DATABASE"
}
