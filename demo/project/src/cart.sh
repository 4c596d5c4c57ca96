# Prints the total of lines of "price quantity".
cart_total() {
    total=0
    while read -r price quantity; do
        total=$((total + price))
    done
    echo "$total"
}
