# Prints CENTS less PERCENT. Parts of a cent go to the customer.
discounted() {
    echo $(($1 * (100 - $2) / 100))
}
