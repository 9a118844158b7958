package effect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/dispatch"
	"github.com/effect-ledger/effect/internal/store"
)

// Every error from a [Ledger] matches exactly one of these with [errors.Is].
var (
	// ErrInvalid is input that breaks a rule. Nothing was appended or run.
	ErrInvalid = errors.New("invalid input")
	// ErrConflict is a request that contradicts what the ledger holds, such as
	// a known effect with another payload.
	ErrConflict = errors.New("conflict")
	// ErrFailed is an effect that was refused for good. It never runs again.
	ErrFailed = errors.New("failed")
	// ErrNotApplied is a dispatch that had no effect. Do may be called again.
	ErrNotApplied = errors.New("not applied")
	// ErrAbsent is an earlier dispatch that the target does not show. It may
	// yet land, so only a replay option or an operator lets it run again.
	ErrAbsent = errors.New("absent at the target")
	// ErrUnknown is an effect that may or may not have happened.
	ErrUnknown = errors.New("outcome unknown")
	// ErrInFlight is an effect that another caller is working on.
	ErrInFlight = errors.New("in flight")
	// ErrNoResult is an effect that happened, but whose value Call lacks.
	ErrNoResult = errors.New("done, but its result is not available")
	// ErrIntegrity is a ledger that fails a check.
	ErrIntegrity = errors.New("ledger damaged")
	// ErrUnavailable is a store or key that cannot be used. Nothing was run.
	ErrUnavailable = errors.New("ledger unavailable")
)

var sentinels = []error{ErrInvalid, ErrConflict, ErrFailed, ErrNotApplied, ErrAbsent, ErrUnknown, ErrInFlight, ErrNoResult, ErrIntegrity, ErrUnavailable}

// Error is the type of every error from a [Ledger].
type Error struct {
	// ID is the effect, when it is known.
	ID ID
	// Code is the contract's error code: usage, conflict, integrity,
	// artifact-root-unavailable, key-unavailable, lock-timeout or
	// purge-refused. For an outcome it is failed, not-applied, absent, unknown,
	// in-flight or no-result.
	Code string
	// Reason narrows Code, as in payload-digest-conflict or timeout.
	Reason string
	// Cause is the error of fn, a verifier, a key provider or the store.
	// [errors.Is] and [errors.As] reach it. The text of fn's and a verifier's
	// errors is left out of the message, since it may quote a payload or a token.
	// An error that has a method SafeMessage() string is quoted by that.
	Cause error

	class   error
	message string
}

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("effect")
	if e.ID != "" {
		b.WriteString(" " + string(e.ID))
	}
	fmt.Fprintf(&b, ": %v (%s): %s", e.class, e.Reason, e.message)
	return b.String()
}

// Is matches e's own sentinel, and anything in Cause but a sentinel. There is
// no Unwrap, so that an inner Do never classifies an outer one.
func (e *Error) Is(target error) bool {
	if slices.Contains(sentinels, target) {
		return target == e.class
	}
	return errors.Is(e.Cause, target)
}

// As searches Cause.
func (e *Error) As(target any) bool { return e.Cause != nil && errors.As(e.Cause, target) }

var codes = map[error]string{
	ErrInvalid: "usage", ErrConflict: "conflict", ErrFailed: "failed", ErrNotApplied: "not-applied",
	ErrAbsent: "absent", ErrUnknown: "unknown", ErrInFlight: "in-flight", ErrNoResult: "no-result",
	ErrIntegrity: "integrity", ErrUnavailable: "artifact-root-unavailable",
}

func newError(class error, reason, format string, args ...any) *Error {
	return &Error{Code: codes[class], Reason: reason, class: class, message: fmt.Sprintf(format, args...)}
}

func invalid(reason, format string, args ...any) error {
	return newError(ErrInvalid, reason, format, args...)
}

func keyError(reason string, cause error, format string, args ...any) error {
	e := newError(ErrUnavailable, reason, format, args...)
	e.Code, e.Cause = "key-unavailable", cause
	return e
}

// from attaches an error of the user's code, and names it without quoting it.
func (e *Error) from(cause error) *Error {
	if e.Cause = cause; cause == nil {
		return e
	}
	if m, ok := cause.(*dispatch.Marked); ok { //nolint:errorlint // only the outermost wrapper is ours to skip
		cause = m.Unwrap()
	}
	name := fmt.Sprintf("%T", cause)
	for _, plain := range []error{context.Canceled, context.DeadlineExceeded, io.ErrUnexpectedEOF, io.EOF} {
		if errors.Is(cause, plain) {
			name = plain.Error()
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		name = errno.Error()
	}
	if safe, ok := errors.AsType[canon.Quotable](cause); ok {
		name = safe.SafeMessage()
	}
	e.message += " [Cause: " + name + "]"
	return e
}

// classify turns any error met inside the package into an *Error about id.
func classify(id ID, err error) error {
	if err == nil {
		return nil
	}
	var e *Error
	if own, ok := errors.AsType[*Error](err); ok {
		copied := *own
		e = &copied
	} else if d, ok := errors.AsType[*store.Damage](err); ok {
		e = newError(ErrIntegrity, d.Reason, "%s; run Verify for every failure, and restore from a backup",
			strings.TrimLeft(strings.TrimPrefix(d.Error(), d.Reason), ": "))
	} else if r, ok := errors.AsType[*store.Refusal](err); ok && r.Conflict {
		e = newError(ErrConflict, r.Reason, "%s", r.Detail)
	} else if ok {
		e = newError(ErrInvalid, r.Reason, "%s", r.Detail)
	} else {
		e = newError(ErrUnavailable, "store-error", "%v", err)
		e.Cause = err
		switch {
		case errors.Is(err, store.ErrLockTimeout), errors.Is(err, store.ErrStaleLock):
			e.Code, e.Reason = "lock-timeout", "lock-timeout"
		case errors.Is(err, store.ErrNoLedger):
			e.Reason = "ledger-missing"
			e.message += "; check the location, or set Config.Create to start one"
		case errors.Is(err, store.ErrReadOnly):
			e.Reason = "read-only"
			e.message += "; set Config.Key to write"
		case errors.Is(err, store.ErrMoved):
			e.Reason = "ledger-moved"
		case errors.Is(err, store.ErrClosed):
			e.Reason = "closed"
		}
	}
	if e.ID == "" {
		e.ID = id
	}
	return e
}

// Rejected marks an error from fn: the target refused the effect for good.
// The ledger records it as failed, and that ID never runs again.
func Rejected(err error) error { return dispatch.Rejected.On(err) }

// NotApplied marks an error from fn: nothing took effect, because the request
// was never sent or was turned away before any work. Do may be called again.
func NotApplied(err error) error { return dispatch.NotApplied.On(err) }
