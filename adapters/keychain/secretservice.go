package keychain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"
)

// secretService speaks the freedesktop.org Secret Service API. Its items carry
// the attributes service and account, as those of secret-tool do.
type secretService struct {
	conn    *dbus.Conn
	session dbus.ObjectPath
}

const (
	busName                     = "org.freedesktop.secrets"
	api                         = "org.freedesktop.Secret."
	servicePath dbus.ObjectPath = "/org/freedesktop/secrets"
	noObject    dbus.ObjectPath = "/"
)

var errLocked = errors.New("the keyring is locked, and was not unlocked; unlock it, or on a headless machine keep the key in a file or a mounted secret")

type busSecret struct {
	Session     dbus.ObjectPath
	Parameters  []byte
	Value       []byte
	ContentType string
}

// openSecretService never launches a bus. The connection closes when ctx ends.
func openSecretService(ctx context.Context) (vault, error) {
	conn, err := dbus.SessionBusPrivateNoAutoStartup(dbus.WithContext(ctx))
	if err == nil {
		err = conn.Auth(nil)
	}
	if err == nil {
		err = conn.Hello()
	}
	s := &secretService{conn: conn}
	if err == nil {
		err = s.call(ctx, servicePath, "Service.OpenSession", "plain", dbus.MakeVariant("")).Store(new(dbus.Variant), &s.session)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	return s, nil
}

func (s *secretService) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	return s.conn.Object(busName, path).CallWithContext(ctx, api+method, 0, args...)
}

func attributes(service, account string) map[string]string {
	return map[string]string{"service": service, "account": account}
}

// find returns an entry's items, unlocked. Some services hide the items of a
// locked collection, so none counts only with the default one open.
func (s *secretService) find(ctx context.Context, service, account string) ([]dbus.ObjectPath, error) {
	search := func() ([]dbus.ObjectPath, error) {
		var open, locked []dbus.ObjectPath
		err := s.call(ctx, servicePath, "Service.SearchItems", attributes(service, account)).Store(&open, &locked)
		if err == nil && len(locked) > 0 {
			err = s.unlock(ctx, locked...)
		}
		return slices.Concat(open, locked), err
	}
	if items, err := search(); err != nil || len(items) > 0 {
		return items, err
	}
	if _, err := s.defaultCollection(ctx); err != nil {
		return nil, err
	}
	return search()
}

func (s *secretService) defaultCollection(ctx context.Context) (dbus.ObjectPath, error) {
	var collection dbus.ObjectPath
	if err := s.call(ctx, servicePath, "Service.ReadAlias", "default").Store(&collection); err != nil {
		return "", err
	}
	if collection == noObject {
		return "", unavailable(errors.New("it has no default keyring"))
	}
	return collection, s.unlock(ctx, collection)
}

func (s *secretService) unlock(ctx context.Context, objects ...dbus.ObjectPath) error {
	var prompt dbus.ObjectPath
	if err := s.call(ctx, servicePath, "Service.Unlock", objects).Store(new([]dbus.ObjectPath), &prompt); err != nil {
		return err
	}
	return s.prompt(ctx, prompt)
}

// prompt shows the service's dialog, if it asked for one, and waits for the user.
func (s *secretService) prompt(ctx context.Context, prompt dbus.ObjectPath) error {
	if prompt == noObject {
		return nil
	}
	signals := make(chan *dbus.Signal, 8)
	s.conn.Signal(signals)
	defer s.conn.RemoveSignal(signals)
	if err := s.conn.AddMatchSignalContext(ctx, dbus.WithMatchObjectPath(prompt), dbus.WithMatchInterface(api+"Prompt")); err != nil {
		return err
	}
	if err := s.call(ctx, prompt, "Prompt.Prompt", "").Err; err != nil {
		return fmt.Errorf("%w (%w)", errLocked, err)
	}
	// The channel closes with the connection.
	for signal := range signals {
		if signal.Path == prompt && signal.Name == api+"Prompt.Completed" {
			if len(signal.Body) > 0 && signal.Body[0] == false {
				return nil
			}
			break
		}
	}
	return errLocked
}

func (s *secretService) get(ctx context.Context, service, account string) ([]byte, error) {
	items, err := s.find(ctx, service, account)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, errNoEntry
	}
	var secret busSecret
	if err := s.call(ctx, items[0], "Item.GetSecret", s.session).Store(&secret); err != nil {
		// A rotation in another process may have just removed the item.
		if items, findErr := s.find(ctx, service, account); findErr == nil && len(items) == 0 {
			return nil, errNoEntry
		}
		return nil, err
	}
	return secret.Value, nil
}

func (s *secretService) put(ctx context.Context, service, account string, value []byte, replace bool) error {
	if err := s.excludeWriters(ctx); err != nil {
		return err
	}
	items, err := s.find(ctx, service, account)
	if err != nil {
		return err
	}
	if len(items) > 0 && !replace {
		return errTaken
	}
	secret := busSecret{Session: s.session, Value: value, ContentType: "text/plain"}
	// An item is changed where it is. CreateItem would leave one in another
	// collection, or with further attributes, beside the new one.
	for _, item := range items {
		if err := s.call(ctx, item, "Item.SetSecret", secret).Err; err != nil {
			return err
		}
	}
	if len(items) > 0 {
		return nil
	}
	collection, err := s.defaultCollection(ctx)
	if err != nil {
		return err
	}
	properties := map[string]dbus.Variant{
		api + "Item.Label":      dbus.MakeVariant("Effect ledger key " + account),
		api + "Item.Attributes": dbus.MakeVariant(attributes(service, account)),
	}
	var prompt dbus.ObjectPath
	if err := s.call(ctx, collection, "Collection.CreateItem", properties, secret, false).Store(new(dbus.ObjectPath), &prompt); err != nil {
		return err
	}
	return s.prompt(ctx, prompt)
}

// excludeWriters stands in for the exclusive create that the API lacks. A bus
// name has one owner, and is freed with that owner's connection.
func (s *secretService) excludeWriters(ctx context.Context) error {
	for {
		reply, err := s.conn.RequestName("io.github.effect_ledger.KeychainWriter", dbus.NameFlagDoNotQueue)
		if err != nil || reply != dbus.RequestNameReplyExists {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *secretService) remove(ctx context.Context, service, account string) error {
	items, err := s.find(ctx, service, account)
	for _, item := range items {
		var prompt dbus.ObjectPath
		if err == nil {
			err = s.call(ctx, item, "Item.Delete").Store(&prompt)
		}
		if err == nil {
			err = s.prompt(ctx, prompt)
		}
	}
	return err
}
