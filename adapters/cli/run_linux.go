package cli

import "syscall"

// endWithParent keeps the command from outliving the lock that shows its effect
// as in flight.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
