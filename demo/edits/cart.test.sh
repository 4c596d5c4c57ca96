expect "a cart adds up its lines" 750 "$(printf '500 1\n250 1\n' | cart_total)"
expect "a cart counts quantities" 1500 "$(echo '500 3' | cart_total)"
