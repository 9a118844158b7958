package effect

import (
	"cmp"
	"time"
)

// An Option adjusts one call. A call ignores the options that do not concern it.
type Option func(*options)

type options struct {
	minAge, window, timeout time.Duration
	version                 string
	expect                  Expect
	links                   Links
	performed               bool
	err                     error
}

func gather(opts []Option) (options, error) {
	if len(opts) == 0 {
		return options{}, nil
	}
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o, cmp.Or(o.err, o.expect.check(), o.links.check())
}

func (o *options) positive(name string, d time.Duration) time.Duration {
	if d <= 0 {
		o.err = invalid("invalid-option", "%s needs a positive duration, not %v", name, d)
	}
	return d
}

// ReplayIfAbsent lets Do run fn again when the verifier says absent, minAge or
// more after the last dispatch ended. After a crash that age counts from the
// first reconcile. Choose it longer than a request can stay on its way.
func ReplayIfAbsent(minAge time.Duration) Option {
	return func(o *options) { o.minAge = o.positive("ReplayIfAbsent", minAge) }
}

// TargetDeduplicates declares that the target drops repeats of this effect's ID
// for window after the intent, and that fn sends the ID. Within the window Do
// may run fn again after an uncertain dispatch. Leave a margin for clock error
// and for the time that a request takes.
func TargetDeduplicates(window time.Duration) Option {
	return func(o *options) { o.window = o.positive("TargetDeduplicates", window) }
}

// VerifierTimeout replaces the 30 seconds that a verifier has to answer.
func VerifierTimeout(d time.Duration) Option {
	return func(o *options) { o.timeout = o.positive("VerifierTimeout", d) }
}

// PinVerifier makes any other version of the verifier answer unknown.
func PinVerifier(version string) Option {
	return func(o *options) {
		if o.version = version; !isVersion(version) {
			o.err = invalid("invalid-option", "PinVerifier needs a version of the form MAJOR.MINOR.PATCH")
		}
	}
}

// Expecting replaces the Spec's Expect for this call.
func Expecting(e Expect) Option { return func(o *options) { o.expect = e } }

// WithLinks adds links to the records that this call appends.
func WithLinks(links Links) Option { return func(o *options) { o.links = links } }

// Performed tells [Ledger.Record] that the target accepted the effect, as nil
// from fn tells Do. It is how an [Acknowledged] kind completes in two steps.
func Performed() Option { return func(o *options) { o.performed = true } }
