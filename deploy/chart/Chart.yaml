apiVersion: v2
name: payments-worker
description: Finds out what became of timed-out payments, puts it right, and tells the gateway
version: 0.1.0
