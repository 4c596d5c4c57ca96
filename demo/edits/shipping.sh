FREE_SHIPPING_FROM={answer}00

shipping() {
    if [ "$1" -ge "$FREE_SHIPPING_FROM" ]; then echo 0; else echo 495; fi
}
