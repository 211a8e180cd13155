package progress

import (
	"context"
	"fmt"
)

// ArchivePrefix starts the keys of records that no view holds, so that there may be many. Write them with PutAndRead.
const ArchivePrefix = "archive/"

// PutAndRead is Put for records that no branch may act on before the server has shown them. A view then holds them
// only together with any claim that came first.
func (s *Store) PutAndRead(ctx context.Context, records ...*Record) error {
	if err := s.writes.insert(ctx, s.backend, records); err != nil {
		return fmt.Errorf("record progress: %w", err)
	}
	_, err := s.View(ctx, 0)
	return err
}

// Archived returns the value of a key under ArchivePrefix, or nil.
func (s *Store) Archived(ctx context.Context, key string) ([]byte, error) {
	value, err := s.backend.archived(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read progress: %w", err)
	}
	return value, nil
}
