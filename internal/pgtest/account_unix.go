//go:build unix

package pgtest

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// An account is who servers run as. With no credential it is this process's user.
type account struct{ credential *syscall.Credential }

// unprivileged returns nobody for root, whom PostgreSQL and PgBouncer refuse.
func unprivileged() (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	u, err := user.Lookup("nobody")
	if err != nil {
		return account{}, err
	}
	uid, uidErr := strconv.ParseUint(u.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(u.Gid, 10, 32)
	return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, cmp.Or(uidErr, gidErr)
}

// attr starts a process group, so that a signal to the test's spares the watchdog.
func (a account) attr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: a.credential, Setpgid: true}
}

func (a account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	return os.Chown(path, int(a.credential.Uid), int(a.credential.Gid))
}
