package main

func Example() {
	main()
	// Output:
	// shipments before: 3
	// fn got: the carrier answered 504 Gateway Timeout
	// ACME-4 (marker-match, replayed: false)
	// ACME-4 (marker-match, replayed: true)
	// shipments after: 4
}
