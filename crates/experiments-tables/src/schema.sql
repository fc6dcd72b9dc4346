CREATE TABLE experiment_parameters (
  name VARCHAR(200) PRIMARY KEY,
  type ENUM('boolean', 'integer', 'double', 'string', 'json') NOT NULL,
  default_value TEXT NOT NULL,
  description TEXT
);
CREATE TABLE experiment_layers (
  name VARCHAR(200) PRIMARY KEY,
  domain VARCHAR(200) COMMENT 'NULL if all traffic reaches the layer',
  kind ENUM('experiment', 'launch') NOT NULL DEFAULT 'experiment',
  hash_key VARCHAR(200) NOT NULL DEFAULT 'user_id',
  seed VARCHAR(200) COMMENT 'NULL for layer:NAME',
  hash_version TINYINT NOT NULL DEFAULT 2,
  description TEXT
);
CREATE TABLE experiment_domains (
  name VARCHAR(200) PRIMARY KEY,
  layer VARCHAR(200) NOT NULL,
  bucket_start INT NOT NULL,
  bucket_end INT NOT NULL COMMENT 'Not included; at most 10000',
  description TEXT
);
CREATE TABLE experiments (
  name VARCHAR(200) PRIMARY KEY,
  layer VARCHAR(200) NOT NULL,
  bucket_start INT NOT NULL DEFAULT 0,
  bucket_end INT NOT NULL DEFAULT 10000 COMMENT 'Not included; at most 10000',
  traffic DOUBLE NOT NULL DEFAULT 1 COMMENT 'The share of those buckets that takes part, from 0 to 1',
  starts_at DATETIME COMMENT 'UTC',
  ends_at DATETIME COMMENT 'UTC',
  hash_key VARCHAR(200) COMMENT 'NULL for that of the layer',
  seed VARCHAR(200) COMMENT 'NULL for the name',
  hash_version TINYINT NOT NULL DEFAULT 2,
  description TEXT
);
CREATE TABLE experiment_groups (
  experiment VARCHAR(200),
  name VARCHAR(200),
  position INT NOT NULL COMMENT 'The first is the control',
  weight DOUBLE COMMENT 'These add up to 1, or are all NULL for an even split',
  PRIMARY KEY (experiment, name)
);
CREATE TABLE experiment_values (
  experiment VARCHAR(200),
  group_name VARCHAR(200),
  parameter VARCHAR(200),
  value TEXT NOT NULL,
  PRIMARY KEY (experiment, group_name, parameter)
);
CREATE TABLE experiment_targets (
  experiment VARCHAR(200),
  attribute VARCHAR(200),
  operator VARCHAR(20) COMMENT '=, !=, in, not in, <, <=, >, >=, version <, version >=',
  value MEDIUMTEXT NOT NULL,
  PRIMARY KEY (experiment, attribute, operator)
);
CREATE TABLE experiment_whitelist (
  experiment VARCHAR(200),
  unit VARCHAR(200) COMMENT 'A value of the hash key',
  group_name VARCHAR(200) NOT NULL,
  PRIMARY KEY (experiment, unit)
);
