expect "a small order pays for shipping" 495 "$(shipping $((FREE_SHIPPING_FROM - 1)))"
expect "a large order ships free" 0 "$(shipping "$FREE_SHIPPING_FROM")"
