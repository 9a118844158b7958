package dispatch

import "errors"

// A Mark is what fn says of its own error.
type Mark int

// An error with no mark means that the effect may have happened.
const (
	Unmarked Mark = iota
	Rejected
	NotApplied
)

// Marked is an error that has a [Mark].
type Marked struct {
	mark Mark
	err  error
}

func (m *Marked) Error() string { return m.err.Error() }
func (m *Marked) Unwrap() error { return m.err }

// On returns err with the mark.
func (m Mark) On(err error) error {
	if err == nil {
		// NotApplied(send()) on success must not license a second send, and
		// Rejected(nil) must not read as success. Unmarked, the verifier decides.
		return errors.New("effect: Rejected or NotApplied was given a nil error")
	}
	return &Marked{m, err}
}

// MarkOf returns the outermost mark. Joined errors count only if all agree,
// since one request that was not sent says nothing about another.
func MarkOf(err error) Mark {
	switch e := err.(type) { //nolint:errorlint // this is the walk
	case *Marked:
		return e.mark
	case interface{ Unwrap() error }:
		return MarkOf(e.Unwrap())
	case interface{ Unwrap() []error }:
		mark := Unmarked
		for i, branch := range e.Unwrap() {
			m := MarkOf(branch)
			if i > 0 && m != mark {
				return Unmarked
			}
			mark = m
		}
		return mark
	}
	return Unmarked
}
