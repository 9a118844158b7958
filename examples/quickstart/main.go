// Quickstart kills an agent in the middle of a payment, restarts it, and shows
// that the customer was charged once.
//
// agent.go is the part to copy. service.go is the payment service, and this file
// runs the two.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
)

const (
	dirVariable = "QUICKSTART_DIR"
	urlVariable = "QUICKSTART_SERVICE"
)

func main() {
	log.SetFlags(0)
	var err error
	if dir := os.Getenv(dirVariable); dir != "" {
		err = runAgent(context.Background(), dir, os.Getenv(urlVariable))
	} else {
		err = runDemo(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runDemo(out io.Writer) error {
	dir, err := os.MkdirTemp("", "effect-quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	payments := newService()
	server := httptest.NewServer(payments)
	defer server.Close()
	agent := func() *exec.Cmd {
		cmd := exec.Command(self)
		cmd.Env = append(os.Environ(), dirVariable+"="+dir, urlVariable+"="+server.URL)
		cmd.Stdout, cmd.Stderr = out, os.Stderr
		return cmd
	}

	fmt.Fprintln(out, "1. The agent pays order 1001, and is killed before it hears the answer.")
	first := agent()
	if err := first.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- first.Wait() }()
	select {
	case p := <-payments.committed:
		if err := first.Process.Kill(); err != nil {
			return err
		}
		<-exited
		fmt.Fprintf(out, "   service: committed %s\n", p.Number)
	case err := <-exited:
		return errors.Join(errors.New("the agent ended before it paid"), err)
	}

	fmt.Fprintln(out, "2. The agent restarts, and runs the same code again.")
	if err := agent().Run(); err != nil {
		return err
	}

	fmt.Fprintf(out, "3. Payment requests that the service saw: %d\n", payments.requests())
	ledger, err := openLedger(dir, server.URL)
	if err != nil {
		return err
	}
	defer ledger.Close()
	report, err := ledger.Verify(context.Background())
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "4. The ledger verifies: %d signed records.\n", report.Records)
	return nil
}
