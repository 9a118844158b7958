package main

import (
	"fmt"
	"log"
	"os"
)

func Example() {
	dir, err := os.MkdirTemp("", "authorize")
	if err == nil {
		err = os.Chdir(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	main()
	fmt.Println("again:")
	main()
	// Output:
	//   paying 1500 cents on order-1
	// order-1 succeeded [policy.allow]
	// order-2 denied [refund.out-of-range]
	// order-3 in_review [refund.over-limit]
	// on-call approves {"cents":12000,"order":"order-3"}
	//   paying 12000 cents on order-3
	// order-3 succeeded [review.approved]
	// again:
	// order-1 succeeded [policy.allow]
	// order-2 denied [refund.out-of-range]
	// order-3 succeeded [review.approved]
	// order-3 succeeded [review.approved]
}
