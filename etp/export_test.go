package etp

import (
	"context"
	"database/sql"
)

func (s *Store) DB() *sql.DB { return s.db }

func (s *Store) Finish(ctx context.Context, proposalID string, outcome State) error {
	_, err := s.finish(ctx, proposalID, nil, Report{Outcome: outcome})
	return err
}

func (s *Store) Abandon(ctx context.Context, proposalID string) error {
	_, err := s.abandon(ctx, proposalID)
	return err
}

func DecodeReceipt(data []byte) (r Receipt, err error) {
	err = parseRecord(&r, data)
	return r, err
}
