package pgtest

import "syscall"

type account struct{}

func unprivileged() (account, error) { return account{}, ErrNotInstalled }

func (account) attr() *syscall.SysProcAttr { return nil }

func (account) own(string) error { return nil }
