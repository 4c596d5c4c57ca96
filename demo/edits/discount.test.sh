expect "10% off 10.00" 900 "$(discounted 1000 10)"
expect "half a cent goes to the customer" 895 "$(discounted 995 10)"
