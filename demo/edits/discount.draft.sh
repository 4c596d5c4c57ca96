# Prints CENTS less PERCENT.
discounted() {
    echo $(($1 - $1 * $2 / 100))
}
