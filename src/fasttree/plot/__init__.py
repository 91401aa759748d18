"""Pictures of trees and searches. matplotlib is imported only when one is drawn."""
