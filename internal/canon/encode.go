package canon

import (
	"encoding/json"
	"errors"
	"fmt"
)

// A Quotable error has a message that holds no payload and no secret.
type Quotable interface {
	error
	SafeMessage() string
}

// Encode is [json.Marshal], with an error that quotes at most one character of v.
func Encode(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err == nil {
		return data, nil
	}
	if safe, ok := errors.AsType[Quotable](err); ok {
		return nil, errors.New(safe.SafeMessage())
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntax
	}
	if own, ok := errors.AsType[*json.MarshalerError](err); ok {
		return nil, fmt.Errorf("%v could not marshal itself", own.Type)
	}
	_, badType := errors.AsType[*json.UnsupportedTypeError](err)
	_, badValue := errors.AsType[*json.UnsupportedValueError](err) // NaN, an infinity or a cycle
	if badType || badValue {
		return nil, err
	}
	return nil, errors.New("a map key or a json.Number in it could not be marshalled")
}
